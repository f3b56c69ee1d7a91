from ascjax.cli.main import console

console()

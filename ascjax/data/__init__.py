"""The data that costs act on: tables, sparse tables and similarities."""

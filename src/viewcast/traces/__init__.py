"""The table of viewings, and its clock."""

"""The command line. It is installed as `nmt_cli`, so imports within it are relative."""

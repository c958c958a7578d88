"""What stands between a command line and a config."""

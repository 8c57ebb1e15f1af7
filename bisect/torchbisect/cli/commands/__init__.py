"""One file for each command, which is a short list of stages."""

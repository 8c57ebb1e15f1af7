"""The user's project, and the files that say which packages it runs with."""

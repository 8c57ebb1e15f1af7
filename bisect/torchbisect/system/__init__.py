"""Files, processes, HTTP and logging, with nothing in them about bisecting."""

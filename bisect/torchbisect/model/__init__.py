"""The values that the other packages exchange. The agent imports the messages and the skips."""

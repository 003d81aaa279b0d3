"""Each command's arguments, and the call that they lead to."""

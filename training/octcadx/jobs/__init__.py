"""Worker processes: the program that they run, and the clients that talk to them."""

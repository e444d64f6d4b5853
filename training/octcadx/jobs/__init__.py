"""Worker processes: the program that they run, their clients, and the protocol between them."""

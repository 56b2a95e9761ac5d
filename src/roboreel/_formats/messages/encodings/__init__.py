"""Message encodings, each decoded from the schema inside the file."""

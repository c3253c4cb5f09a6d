"""Files that bmfast writes for itself, and the one safe way to write any file."""

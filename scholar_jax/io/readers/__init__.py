"""One reader for each file format. Each returns its column names cheaply, and imports Arrow only to read rows."""

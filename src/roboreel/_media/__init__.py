"""Images: indexing, decoding, resizing, encoding and caching them."""

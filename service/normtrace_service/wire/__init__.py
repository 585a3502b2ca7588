"""Request and reply bodies: from bytes to checked requests, and from answers to bytes."""

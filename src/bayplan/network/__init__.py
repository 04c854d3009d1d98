"""What both drivers need of the network: calling extenders, and TLS as a client."""

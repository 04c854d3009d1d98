"""Makes every decision. It does no I/O and reads no clock: objects and outcomes go in, actions come out."""

"""Arrays, frames and files as rewindable sources of blocks."""

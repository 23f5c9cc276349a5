"""From a file or a frame to the named columns. No row is lost, and no two values become one, without a word."""

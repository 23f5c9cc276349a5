"""From a file or a frame to its named columns, as they are stored. No row is lost without a word."""

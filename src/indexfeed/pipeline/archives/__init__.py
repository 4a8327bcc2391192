"""Turns an archive or a mail into its members."""

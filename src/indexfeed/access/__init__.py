"""Who is who: directories, aliasers, and the final form of an ACL."""

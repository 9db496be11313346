/** The C library asks these first, and reads the files in /etc when they do not answer. */
export const NAME_CACHES =
  /^(\/var)?\/run\/(nscd|systemd\/(userdb|resolve\/io\.systemd\.Resolve|machines?))(\/|$)/;

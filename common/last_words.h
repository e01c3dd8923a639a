/* What a child process wrote to its standard error before it failed. */
#pragma once

/* The last line that is not blank in the file that `descriptor` is open on, after ": ", ready to end a
 * message. Empty if there is none. The caller frees it. */
char *last_words(int descriptor);

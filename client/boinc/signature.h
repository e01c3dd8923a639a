/* BOINC's code signing: 1024-bit RSA over the hex digits of an MD5. Keys and signatures are in its text form.
 */
#pragma once

#include <stdbool.h>

bool signature_key_is_valid(const char *key);

/* `md5` is 32 lower-case hex digits. Anything malformed fails. */
bool signature_verify(const char *key, const char *signature, const char *md5);

/* Whether `signature` was made with `key` over the text of `new_key`. */
bool signature_vouches_for_key(const char *key, const char *signature, const char *new_key);

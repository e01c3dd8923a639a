#include "client/boinc/signature.h"

#include <glib.h>
#include <openssl/bn.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK = 128, MD5_DIGITS = 32 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BN_CTX, BN_CTX_free)

/* Exactly `size` bytes in lines of hex digits, ended by a dot. */
static bool read_hex(const char *text, uint8_t *bytes, size_t size)
{
    size_t digits = 0;
    for (; *text && *text != '.'; text++) {
        if (g_ascii_isspace(*text))
            continue;
        if (!g_ascii_isxdigit(*text) || digits == 2 * size)
            return false;
        int value = g_ascii_xdigit_value(*text);
        bytes[digits / 2] = (uint8_t)(digits % 2 ? bytes[digits / 2] | value : value << 4);
        digits++;
    }
    return digits == 2 * size;
}

/* The modulus, then the exponent. */
static bool read_key(const char *key, uint8_t bytes[2 * BLOCK])
{
    return g_str_has_prefix(key, "1024") && read_hex(key + strlen("1024"), bytes, 2 * BLOCK);
}

bool signature_key_is_valid(const char *key)
{
    uint8_t bytes[2 * BLOCK];
    return strlen(key) < 1024 && read_key(key, bytes);
}

bool signature_verify(const char *key, const char *signature, const char *md5)
{
    uint8_t key_bytes[2 * BLOCK], block[BLOCK];
    if (strlen(md5) != MD5_DIGITS || !read_key(key, key_bytes) || !read_hex(signature, block, BLOCK))
        return false;
    g_autoptr(BIGNUM) modulus = BN_bin2bn(key_bytes, BLOCK, NULL);
    g_autoptr(BIGNUM) exponent = BN_bin2bn(key_bytes + BLOCK, BLOCK, NULL);
    g_autoptr(BIGNUM) value = BN_bin2bn(block, BLOCK, NULL);
    g_autoptr(BIGNUM) opened = BN_new();
    g_autoptr(BN_CTX) context = BN_CTX_new();
    if (BN_cmp(value, modulus) >= 0 || !BN_mod_exp(opened, value, exponent, modulus, context) ||
        BN_bn2binpad(opened, block, BLOCK) != BLOCK)
        return false;

    /* The whole block is compared, which leaves no padding to be parsed loosely. */
    uint8_t expected[BLOCK] = {0, 1};
    memset(expected + 2, 0xFF, BLOCK - MD5_DIGITS - 3);
    for (int i = 0; i < MD5_DIGITS; i++)
        expected[BLOCK - MD5_DIGITS + i] = (uint8_t)md5[i];
    return memcmp(block, expected, BLOCK) == 0;
}

bool signature_vouches_for_key(const char *key, const char *signature, const char *new_key)
{
    /* The reply does not show whether the text that was signed ended in a newline. */
    g_autofree char *as_file = g_strconcat(new_key, "\n", NULL);
    g_autofree char *bare = g_compute_checksum_for_string(G_CHECKSUM_MD5, new_key, -1);
    g_autofree char *ended = g_compute_checksum_for_string(G_CHECKSUM_MD5, as_file, -1);
    return signature_verify(key, signature, bare) || signature_verify(key, signature, ended);
}

/* Addresses to listen on, as settings give them: 127.0.0.1:80, [::1]:80 or localhost:80. No name is looked
 * up. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

#define ADDRESS_OFF "off"

struct address {
    struct sockaddr_storage socket;
    int length;
};

bool address_parse(const char *text, struct address *address, GError **error);

/* Whether the text is an address or ADDRESS_OFF. */
bool address_check(const char *text, GError **error);

/* Whether the text is a loopback address. */
bool address_check_local(const char *text, GError **error);

#include "client/base/address.h"

#include <event2/util.h>
#include <netinet/in.h>
#include <string.h>

#include "common/error.h"

bool address_parse(const char *text, struct address *address, GError **error)
{
    g_autofree char *numeric = g_str_has_prefix(text, "localhost:")
                                   ? g_strconcat("127.0.0.1", strchr(text, ':'), NULL)
                                   : g_strdup(text);
    const char *port = strrchr(numeric, ':');
    address->length = sizeof address->socket;
    /* The port lies at the same place in both families. */
    if (!port || !g_ascii_string_to_unsigned(port + 1, 10, 1, 65535, NULL, NULL) ||
        evutil_parse_sockaddr_port(numeric, (struct sockaddr *)&address->socket, &address->length) != 0 ||
        ((struct sockaddr_in *)&address->socket)->sin_port == 0)
        return error_set(error, ERROR_VALUE, "'%s' is not ADDR:PORT, such as 127.0.0.1:31480", text);
    return true;
}

bool address_check(const char *text, GError **error)
{
    struct address address;
    return g_str_equal(text, ADDRESS_OFF) || address_parse(text, &address, error);
}

bool address_check_local(const char *text, GError **error)
{
    struct address address;
    memset(&address, 0, sizeof address);
    if (!address_parse(text, &address, error))
        return false;
    bool local = address.socket.ss_family == AF_INET
                     ? ntohl(((struct sockaddr_in *)&address.socket)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                     : IN6_IS_ADDR_LOOPBACK(&((struct sockaddr_in6 *)&address.socket)->sin6_addr);
    return local || error_set(error, ERROR_VALUE, "'%s' is not a loopback address, as it must be", text);
}

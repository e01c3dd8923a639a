#include "client/users/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CALLER "caller"

union end {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static void copy_end(const union end *end, __be16 *port, __be32 address[4])
{
    if (end->any.sa_family == AF_INET) {
        *port = end->four.sin_port;
        address[0] = end->four.sin_addr.s_addr;
    } else {
        *port = end->six.sin6_port;
        memcpy(address, &end->six.sin6_addr, sizeof end->six.sin6_addr);
    }
}

/* The owner of the socket that leads from their end to ours; see sock_diag(7). */
static uid_t look_up(const union end *theirs, const union end *ours)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (__u8)theirs->any.sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = ~0u,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct inet_diag_sockid *id = &question.body.id;
    copy_end(theirs, &id->idiag_sport, id->idiag_src);
    copy_end(ours, &id->idiag_dport, id->idiag_dst);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return PEER_UNKNOWN;
    bool found = send(kernel, &question, sizeof question, 0) == sizeof question &&
                 recv(kernel, &reply, sizeof reply, 0) == sizeof reply &&
                 reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    /* With no such socket the kernel offers a listener on that port, and it calls a closed one root's. */
    return found && reply.body.id.idiag_dport == id->idiag_dport && reply.body.idiag_inode != 0
               ? reply.body.idiag_uid
               : PEER_UNKNOWN;
}

uid_t peer_of_socket(int socket)
{
    union end ours = {.six = {0}}, theirs = {.six = {0}};
    if (getsockname(socket, &ours.any, &(socklen_t){sizeof ours}) != 0)
        return PEER_UNKNOWN;
    if (ours.any.sa_family != AF_UNIX)
        return getpeername(socket, &theirs.any, &(socklen_t){sizeof theirs}) == 0 ? look_up(&theirs, &ours)
                                                                                  : PEER_UNKNOWN;
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 ? peer.uid
                                                                                              : PEER_UNKNOWN;
}

void peer_note(json_t *body, uid_t user)
{
    json_object_set_new(body, CALLER, json_integer(user));
}

uid_t peer_of_request(const json_t *body)
{
    const json_t *note = json_object_get(body, CALLER);
    return json_is_integer(note) ? (uid_t)json_integer_value(note) : geteuid();
}

bool peer_is_privileged(uid_t user)
{
    return user == 0 || user == geteuid();
}

bool peer_may_handle(uid_t user, const json_t *record)
{
    const json_t *owner = json_object_get(record, PEER_OWNER);
    return !owner || peer_is_privileged(user) || json_integer_value(owner) == user;
}

/* One request to an account manager, and its reply. It changes nothing, and needs no daemon. */
#pragma once

#include "client/core/services.h"
#include "client/sources/boinc/manager/membership.h"

struct exchange;

/* `reply` is the <acct_mgr_reply>; or else NULL, with an error number and the cause. The exchange is gone
 * afterwards. `host_cpid` is the id that was sent. */
typedef void exchange_fn(const struct xml *reply, const char *host_cpid, int number, const char *problem,
                         void *data);

/* The membership must outlast it. `done` is called once, and never from within this call. */
struct exchange *exchange_start(struct services *services, const struct membership *membership,
                                exchange_fn *done, void *data);

/* No callback follows. */
void exchange_cancel(struct exchange *exchange);

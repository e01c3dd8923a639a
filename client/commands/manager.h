/* The command `manager`, and the lines of `status` about the account manager. */
#pragma once

#include <jansson.h>

/* Takes a status, or a reply of POST /api/manager. It prints nothing if no manager is joined. */
void manager_print(const json_t *status);

/* The lines of `status` about a BOINC project: credit, deadlines and the server's messages. */
#pragma once

#include <jansson.h>

void account_print(const json_t *project);

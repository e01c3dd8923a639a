/* What the mixing rules mean, and whether they can be met. */
#pragma once

#include "client/settings/settings.h"

/* Why use_gpus keeps a project's application off a card, in a string that lives for ever; or NULL. */
const char *rules_exclusion(const struct settings *settings, const struct setting_scope *scope);

/* Whether never_with keeps two different applications from sharing a card. */
bool rules_keep_apart(const struct settings *settings, const struct setting_scope *a,
                      const struct setting_scope *b);

/* `cards` is an array of struct setting_scope. If it is empty, a rule passes if some card could meet it. */
bool rules_check(const struct settings *settings, const GArray *cards, GError **error);

/* Fails if the settings name a card that is not among `cards`, unless `before`, which may be NULL, did too: a
 * card that is away for a while must not block other changes. */
bool rules_check_cards(const struct settings *settings, const struct settings *before, const GArray *cards,
                       GError **error);

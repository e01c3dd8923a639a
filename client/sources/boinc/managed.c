#include "client/sources/boinc/managed.h"

#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/xml/writer.h"

json_t *managed_terms(const struct project *row)
{
    json_t *terms = json_object_get(row->source_data, MANAGED);
    return json_is_object(terms) ? terms : NULL;
}

bool managed_was_attached(const struct project *row)
{
    return json_is_true(json_object_get(managed_terms(row), "attached"));
}

bool managed_is_leaving(const struct project *row)
{
    return json_is_true(json_object_get(row->source_data, MANAGED_LEAVING)) ||
           json_is_true(json_object_get(managed_terms(row), "when_done"));
}

double managed_share(const struct project *row, double otherwise)
{
    const json_t *share = json_object_get(managed_terms(row), "share");
    return json_is_number(share) ? json_number_value(share) : otherwise;
}

int managed_unwanted(const struct project *row)
{
    return values_get_int(managed_terms(row), "no_rsc");
}

void managed_write_keywords(GString *out, const struct services *services)
{
    const struct project *local = queue_find_project(services->queue, PROJECT_LOCAL);
    json_t *keywords = json_object_get(local->source_data, MANAGED_KEYWORDS);
    if (!keywords)
        return;
    xml_open(out, "user_keywords");
    for (void *at = json_object_iter(keywords); at; at = json_object_iter_next(keywords, at)) {
        const json_t *numbers = json_object_iter_value(at);
        for (size_t i = 0; i < json_array_size(numbers); i++)
            xml_put_integer(out, json_object_iter_key(at), json_integer_value(json_array_get(numbers, i)));
    }
    xml_close(out, "user_keywords");
}

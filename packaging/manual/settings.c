/* Prints the table of settings for the manual: a line for each, with its name, kind of value, help, default
 * and sections between tabs. */
#include "client/settings/settings.h"

#include <stdio.h>

static char *describe_value(const struct setting *setting)
{
    switch (setting->type) {
    case SETTING_INT:
    case SETTING_REAL:
        return g_strdup_printf("%.10g to %.10g", setting->least, setting->most);
    case SETTING_BOOL:
        return g_strdup("true|false");
    case SETTING_CHOICE:
        return g_strdup(setting->choices);
    default:
        return g_strdup("TEXT");
    }
}

int main(void)
{
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        g_autofree char *value = describe_value(setting);
        printf("%s\t%s\t%s\t%s\t%s%s%s\n", setting->name, value, setting->help, setting->fallback,
               setting->scopes & SETTING_GPU ? "gpu " : "",
               setting->scopes & SETTING_PROJECT ? "project " : "",
               setting->scopes & SETTING_APP ? "app " : "");
    }
    return fflush(stdout) == 0 ? 0 : 1;
}

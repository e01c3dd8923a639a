#include "client/boinc/plan_class.h"

#include <glib.h>
#include <string.h>

const char *plan_class_api(const char *plan_class)
{
    g_autofree char *lower = g_ascii_strdown(plan_class, -1);
    /* In PrimeGrid's "OCLcudaGFN" and "OCL_cuda_AP27", "cuda" stands for the vendor. */
    if (strstr(lower, "opencl") || g_str_has_prefix(lower, "ocl"))
        return "opencl";
    return strstr(lower, "cuda") ? "cuda" : NULL;
}

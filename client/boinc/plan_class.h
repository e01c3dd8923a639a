/* What the name of a plan class says about its application. */
#pragma once

/* "opencl" or "cuda", as the back ends are named; or NULL if it names neither. */
const char *plan_class_api(const char *plan_class);

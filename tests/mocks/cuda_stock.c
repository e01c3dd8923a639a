/* The calls of the first CUDA, with which the stock client asks about a card. cuda.h has given their names to
 * later versions, so it is not included. */
#include "tests/mocks/scenario.h"

enum { NOT_SUPPORTED = 801, MAJOR = 75, MINOR = 76 };

int cuDeviceGetAttribute(int *value, int attribute, int card);
MOCK_EXPORT int cuDeviceComputeCapability(int *major, int *minor, int card);
MOCK_EXPORT int cuMemAlloc(void);
MOCK_EXPORT int cuMemFree(void);

int cuDeviceComputeCapability(int *major, int *minor, int card)
{
    return cuDeviceGetAttribute(major, MAJOR, card) | cuDeviceGetAttribute(minor, MINOR, card);
}

/* It only looks for these two. */
int cuMemAlloc(void)
{
    return NOT_SUPPORTED;
}

int cuMemFree(void)
{
    return NOT_SUPPORTED;
}

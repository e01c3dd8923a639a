/* Which text OpenCL is given for a kernel's name. */
#include <glib.h>
#include <string.h>

#include "backends/opencl/source.h"
#include "tests/unit/unit.h"

static void the_kernels_of_a_program_share_a_text_without_the_others(void **state G_GNUC_UNUSED)
{
    g_autofree char *pad = source_of_kernel("pad_1_0_0"), *examine = source_of_kernel("examine_1_0_0");
    assert_string_equal(pad, examine);
    assert_non_null(strstr(pad, "#define SCREEN 1\n"));
    assert_null(strstr(pad, "KERNEL(plain_pad,"));
}

static void an_unknown_kernel_has_no_text(void **state G_GNUC_UNUSED)
{
    assert_null(source_of_kernel("absent_0_0_0"));
    assert_null(source_of_kernel("plain_0_0_0"));
    assert_null(source_of_kernel("name_0_0_0")); /* the macro's own parameter */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernels_of_a_program_share_a_text_without_the_others),
        cmocka_unit_test(an_unknown_kernel_has_no_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Flags, packed samples, text tables and checkpoints. */
#include <string.h>

#include "backends/packed.h"
#include "tests/unit/unit.h"
#include "workunits/input/table.h"
#include "workunits/options/options.h"
#include "workunits/results/checkpoint.h"

static struct options *parse(const char *words, bool *unknown, GError **error)
{
    g_auto(GStrv) args = g_strsplit(words, " ", -1);
    return options_parse((const char *const *)args, unknown, error);
}

static void flags_are_read_as_getopt_would(G_GNUC_UNUSED void **state)
{
    g_autoptr(Options) options =
        parse("--input_file a -ob --template_bank=t --zap z -zWP2 -P 3.0 --false 0.08 "
              "--dev 1 --sync spin --backend auto --min-cuda-capability 8.6 --",
              NULL, NULL);
    assert_non_null(options);
    assert_string_equal(options->inputs->pdata[0], "a");
    assert_string_equal(options->outputs->pdata[0], "b");
    assert_string_equal(options->bank, "t");
    assert_string_equal(options->zap_list, "z");
    assert_true(options->debug && options->whiten && options->spin && !options->backend);
    assert_true(options->padding == 3 && options->false_alarm == 0.08f && options->f0 == 250);
    assert_true(options->device == 1 && options->min_cuda_capability == 86 && options->box == 1000);
    assert_int_equal(options->given, OPTIONS_GIVEN_PADDING);
}

static void bad_flags_are_told_from_unknown_ones(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *words;
        enum error_kind kind;
        bool unknown;
    } cases[] = {{"--pb_min 3600", ERROR_VALUE, true},
                 {"-zx", ERROR_VALUE, true},
                 {"--f 1", ERROR_VALUE},
                 {"-A nan", ERROR_VALUE},
                 {"-A 0,5", ERROR_VALUE},
                 {"-B 1.5", ERROR_VALUE},
                 {"-f", ERROR_VALUE},
                 {"--debug=1", ERROR_VALUE},
                 {"stray", ERROR_VALUE},
                 {"--sync yield", ERROR_VALUE},
                 {"--min-cuda-capability 7.55", ERROR_VALUE},
                 {"-W", ERROR_FORMAT},
                 {"-i c -o b", ERROR_MISMATCH}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *words = g_strconcat("-i a.bin4 -o b -t t ", cases[i].words, NULL);
        g_autoptr(GError) error = NULL;
        bool unknown;
        assert_null(parse(words, &unknown, &error));
        assert_int_equal(error_kind(error), cases[i].kind);
        assert_int_equal(unknown, cases[i].unknown);
    }
}

static bool print_row(void *text, const struct table_row *row, G_GNUC_UNUSED GError **error)
{
    g_string_append_printf(text, "(%g %g)", row->values[0], row->values[1]);
    return true;
}

/* The rows, or the error. */
static char *read_table(const char *text)
{
    static const struct table_name names[TABLE_COLUMN_LIMIT] = {
        {"freq|low"}, {"width|high"}, {"harm"}, {"grow"}, {"bary"}};
    static const struct table_format format = {2,         "two numbers",  .row_limit = 2, ERROR_IO,
                                               print_row, .names = names, .units = "Hz"};
    g_autoptr(GString) rows = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    return g_strdup(table_parse(text, strlen(text), "file", &format, rows, &error) ? rows->str
                                                                                   : error->message);
}

static void tables_read_alike_however_saved(G_GNUC_UNUSED void **state)
{
    static const char *const texts[] = {"1.5 2\n3 40\n",
                                        "1.5 2\r3 40",
                                        "\xEF\xBB\xBF# birds\r\n\r\n  1.5\t2 # mains\r\n+3 4e1\r\n",
                                        "Birds\nlow,high\n1.5, 2\n,,\n3,40,\n",
                                        "\"low\";\"high\"\n\"1.5\";\"2\"\n3;40\n",
                                        "1.5 2 7 8\n3 40 mains\n",
                                        "# Full width (Hz), frequency\n2 1.5\n40 3\n",
                                        "# Centre frequency in Hz, full width in Hz\n1.5 2\n3 40\n",
                                        "# Widths under 50 Hz, frequencies from the log\n1.5 2\n3 40\n",
                                        "# Frequencies seen for >3 days, widths doubled\n1.5 2\n3 40\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *rows = read_table(texts[i]);
        assert_string_equal(rows, "(1.5 2)(3 40)");
    }
}

static void doubtful_tables_are_refused(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {{"49,5 50,5\n", "line 1: the separators"},
                                           {"49;50,5\n", "line 1: the separators"},
                                           {"1,,2\n", "column 2 is not a number"},
                                           {"1\n2\n", "line 1: column 2 is missing"},
                                           {"1 2\r\nlow high\r\n", "line 2: column 1"},
                                           {"1x 2\n3 4\n", "line 1: column 1"},
                                           {"~1 2\n3 4\n", "line 1: column 1"},
                                           {"1,2\n#DIV/0!,4\n", "line 2: column 1"},
                                           {"# Highly stable lines, frequencies in Hz\n1 2\n", "reword"},
                                           {"# freq (kHz), width\n1 2\n", "units must be Hz"},
                                           {"inf 2\n", "not a number"},
                                           {"words\n", "no line with"},
                                           {"1 2\n1 2\n1 2\n", "limit of 2"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *message = read_table(cases[i][0]);
        assert_non_null(strstr(message, cases[i][1]));
    }
}

static enum checkpoint_verdict decode(struct checkpoint *checkpoint, const char *text, size_t size, int input)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, size);
    json_auto_t *inputs = json_integer(input);
    return checkpoint_decode(checkpoint, bytes, inputs);
}

/* As version 1 wrote it. Every later release must read this. */
static const char first_version[] =
    "pulsard checkpoint 503340b7\n"
    "{\"version\":1,\"name\":\"a.bin4\",\"inputs\":7,\"done\":5,\"times\":{\"elapsed_s\":2.0,\"gpu_s\":1.5,"
    "\"energy_j\":null},\"hits\":[[4,600,3,50.25]]}\n";

static void first_checkpoint_version_still_opens(G_GNUC_UNUSED void **state)
{
    struct checkpoint checkpoint;
    assert_int_equal(decode(&checkpoint, first_version, strlen(first_version), 7), CHECKPOINT_GOOD);
    assert_true(checkpoint.done == 5 && checkpoint.times.gpu_s == 1.5 && isnan(checkpoint.times.energy_j));
    assert_int_equal(checkpoint.hit_count, 1);
    assert_memory_equal(checkpoint.hits, (&(struct hit){4, 600, 3, 50.25f}), sizeof(struct hit));
    assert_int_equal(decode(&checkpoint, first_version, strlen(first_version), 8), CHECKPOINT_FOREIGN);
}

static void any_damage_to_a_checkpoint_is_noticed(G_GNUC_UNUSED void **state)
{
    struct checkpoint written = {.done = 9, .hit_count = 2, .hits = {{0, 1, 2, 0.1f}, {4, 5, 6, G_MAXFLOAT}}},
                      read;
    json_auto_t *inputs = json_integer(7);
    size_t size;
    g_autofree char *text = g_bytes_unref_to_data(checkpoint_encode(&written, inputs, "\xff"), &size);
    assert_int_equal(decode(&read, text, size, 7), CHECKPOINT_GOOD);
    assert_memory_equal(read.hits, written.hits, 2 * sizeof(struct hit));
    for (size_t bit = 0; bit < 8 * size; bit++) {
        assert_int_equal(decode(&read, text, bit / 8, 7), CHECKPOINT_DAMAGED);
        text[bit / 8] ^= (char)(1 << bit % 8);
        assert_int_equal(decode(&read, text, size, 7), CHECKPOINT_DAMAGED);
        text[bit / 8] ^= (char)(1 << bit % 8);
    }
}

static void any_stretch_of_packed_samples_is_unpacked(G_GNUC_UNUSED void **state)
{
    enum { BYTES = 3 };
    g_autofree struct packed *packed = g_malloc0(sizeof *packed + BYTES);
    for (uint32_t width = 1; width <= 2; width++) {
        packed->per_byte = width;
        for (uint32_t i = 0; i < width * BYTES; i++) {
            uint8_t byte = packed->bytes[i / width] = (uint8_t)(255 - i / width);
            packed->values[byte][i % width] = (float)(1 + i);
        }
        for (uint32_t first = 0; first <= width * BYTES; first++) {
            for (uint32_t count = 0; first + count <= width * BYTES; count++) {
                float out[2 * BYTES + 1] = {0};
                packed_unpack(packed, first, count, out);
                for (uint32_t i = 0; i < G_N_ELEMENTS(out); i++)
                    assert_int_equal((int)out[i], i < count ? 1 + first + i : 0);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_are_read_as_getopt_would),
        cmocka_unit_test(bad_flags_are_told_from_unknown_ones),
        cmocka_unit_test(any_stretch_of_packed_samples_is_unpacked),
        cmocka_unit_test(tables_read_alike_however_saved),
        cmocka_unit_test(doubtful_tables_are_refused),
        cmocka_unit_test(first_checkpoint_version_still_opens),
        cmocka_unit_test(any_damage_to_a_checkpoint_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The engine, on a back end that computes nothing and checks that the engine keeps backend.h's rules. Its
 * clock is its own: a template takes a millisecond, and a step eight. */

#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "tests/unit/unit.h"
#include "workunits/engine/internal.h"

enum { STEPS = 7 };

struct job {
    uint32_t steps_taken;
    unsigned in_flight;
};

static struct device {
    struct {
        struct job *job;
        struct batch batch;
    } queue[BACKEND_QUEUE_DEPTH];
    unsigned given, ended, left_dry, setups_lost;
    struct job *in_setup;
    uint32_t room;         /* larger batches overflow */
    unsigned fail_at;      /* the batch that fails, from 1 */
    unsigned sleep_at;     /* the batch during which the machine sleeps for an hour */
    double stretch;        /* a turn's length over its GPU time */
    const char *violation; /* cmocka cannot assert on another thread */
} device;

static void require(bool holds, const char *rule)
{
    if (!holds)
        device.violation = rule;
}

static struct device *fake_open(uint32_t index, const struct device_options *options, GError **error)
{
    (void)index, (void)options, (void)error;
    device = (struct device){.room = UINT32_MAX, .stretch = 1};
    return &device;
}

static void fake_close(struct device *closed)
{
    (void)closed;
}

static struct job *fake_job_create(struct device *on, const struct job_spec *spec, GError **error)
{
    (void)on, (void)spec, (void)error;
    static struct job jobs[64];
    static unsigned made;
    return &jobs[made++];
}

static void fake_job_destroy(struct job *job)
{
    require(job->in_flight == 0, "a job was destroyed in flight");
}

static uint32_t fake_steps(const struct job *job)
{
    (void)job;
    return STEPS;
}

static bool fake_enqueue(struct job *job, const struct batch *batch, GError **error)
{
    (void)error;
    require(device.given - device.ended < BACKEND_QUEUE_DEPTH, "too many batches in flight");
    device.left_dry += device.given == device.ended;
    if (batch->kind == BATCH_SETUP) {
        if (device.in_setup && device.in_setup != job) {
            device.in_setup->steps_taken = 0;
            device.setups_lost++;
        }
        require(batch->first == job->steps_taken, "steps out of order");
        job->steps_taken += batch->count;
        device.in_setup = job->steps_taken < STEPS ? job : NULL;
    } else {
        require(job->steps_taken == STEPS, "a search before its set-up");
    }
    job->in_flight++;
    device.queue[device.given % BACKEND_QUEUE_DEPTH].job = job;
    device.queue[device.given++ % BACKEND_QUEUE_DEPTH].batch = *batch;
    return true;
}

static bool fake_finish(struct device *on, enum sync_mode sync, struct outcome *outcome, GError **error)
{
    (void)on, (void)sync;
    const struct batch *batch = &device.queue[device.ended % BACKEND_QUEUE_DEPTH].batch;
    device.queue[device.ended++ % BACKEND_QUEUE_DEPTH].job->in_flight--;
    if (device.ended == device.fail_at)
        return error_set(error, ERROR_DEVICE, "fell off the bus");
    outcome->overflowed = batch->kind == BATCH_SEARCH && batch->count > device.room;
    outcome->gpu_s = batch->count * (batch->kind == BATCH_SETUP ? 0.008 : 0.001);
    outcome->gpu_error_s = outcome->gpu_s / 100;
    outcome->gpu_method = device.ended % 2 ? "odd" : "even";
    outcome->start = clock_now();
    if (device.stretch > 1)
        clock_sleep(outcome->gpu_s * device.stretch);
    outcome->end = outcome->start + outcome->gpu_s * device.stretch;
    if (device.ended == device.sleep_at) {
        outcome->gpu_s += 3600;
        outcome->start -= 3600;
    }
    return true;
}

static const struct backend fake = {
    .name = "fake",
    .open = fake_open,
    .close = fake_close,
    .job_create = fake_job_create,
    .job_destroy = fake_job_destroy,
    .job_setup_steps = fake_steps,
    .enqueue = fake_enqueue,
    .finish = fake_finish,
};

static void no_thresholds(void *lists, float thresholds[BACKEND_LEVELS])
{
    (void)lists;
    memset(thresholds, 0, BACKEND_LEVELS * sizeof *thresholds);
}

static bool no_hits(void *lists, const struct hit *hits, uint32_t count, GError **error)
{
    (void)lists, (void)hits, (void)count, (void)error;
    return true;
}

static struct search *start_search(struct engine *engine, uint32_t templates)
{
    static const struct orbit orbits[1000];
    struct work work = {"task", &(struct job_spec){.padded = 64}, orbits, templates, 0, NULL, no_thresholds,
                        no_hits};
    struct search *search = search_new_for(engine, &work, NULL);
    search_run(search, &(struct search_settings){0});
    return search;
}

static struct search_status end_search(struct search *search, enum search_state expected)
{
    struct search_status status = search_wait(search, 60);
    assert_int_equal(status.state, expected);
    search_free(search);
    assert_string_equal(device.violation ? device.violation : "", "");
    return status;
}

static int open_engine(void **state)
{
    *state = engine_start(&fake, &(struct device_info){0}, (struct device_options){0}, NULL, NULL);
    return 0;
}

static int close_engine(void **state)
{
    engine_close(*state);
    return 0;
}

static void sharers_get_their_own_time_and_the_queue_never_runs_dry(void **state)
{
    struct search *searches[3];
    engine_set_duty(*state, 0);
    for (unsigned i = 0; i < 3; i++)
        searches[i] = start_search(*state, 300 * (i + 1));
    engine_set_duty(*state, 1);
    for (unsigned i = 0; i < 3; i++) {
        struct search_status status = end_search(searches[i], SEARCH_FINISHED);
        assert_int_equal(status.done, 300 * (i + 1));
        assert_float_equal(status.times.gpu_s, 0.008 * STEPS + 0.3 * (i + 1), 1e-6);
        assert_float_equal(status.times.gpu_error_s, status.times.gpu_s / 100, 1e-6);
    }
    assert_int_equal(device.left_dry, 1);
    assert_int_equal(device.setups_lost, 0);
}

static void redone_work_counts_as_gpu_time(void **state)
{
    device.room = 5;
    struct search_status status = end_search(start_search(*state, 100), SEARCH_FINISHED);
    assert_int_equal(status.done, 100);
    assert_true(status.times.gpu_s > 0.008 * STEPS + 0.105);
    assert_string_equal(status.times.gpu_method, "odd+even");
}

static void an_overflow_that_never_clears_fails_only_its_search(void **state)
{
    device.room = 0;
    struct search *search = start_search(*state, 100);
    search_wait(search, 60);
    assert_int_equal(error_kind(search_error(search)), ERROR_UNSUPPORTED);
    end_search(search, SEARCH_FAILED);
    device.room = UINT32_MAX;
    end_search(start_search(*state, 100), SEARCH_FINISHED);
}

static void a_failed_device_fails_every_search(void **state)
{
    device.fail_at = 12;
    struct search *first = start_search(*state, 1000), *second = start_search(*state, 1000);
    search_wait(second, 60);
    assert_string_equal(search_error(second)->message, "fell off the bus");
    assert_true(end_search(first, SEARCH_FAILED).done < 1000);
    end_search(second, SEARCH_FAILED);
    end_search(start_search(*state, 10), SEARCH_FAILED);
}

static void time_that_another_process_took_is_waiting(void **state)
{
    device.stretch = 2;
    struct times times = end_search(start_search(*state, 10), SEARCH_FINISHED).times;
    assert_float_equal(times.wait_s, times.gpu_s, 1e-6);
}

static void a_held_search_stands_still_and_goes_on(void **state)
{
    engine_set_duty(*state, 0);
    struct search *search = start_search(*state, 50);
    search_hold(search);
    struct search_status held = search_wait(search, 60);
    assert_int_equal(held.state, SEARCH_HELD);
    engine_set_duty(*state, 1);
    end_search(start_search(*state, 50), SEARCH_FINISHED);
    assert_true(search_wait(search, 0).times.elapsed_s == held.times.elapsed_s);
    search_run(search, &(struct search_settings){0});
    assert_int_equal(end_search(search, SEARCH_FINISHED).done, 50);
}

static void a_search_held_in_its_set_up_blocks_no_other(void **state)
{
    engine_set_duty(*state, 1e-4); /* one turn, and then a long rest */
    struct search *search = start_search(*state, 50);
    while (search_wait(search, 0.001).times.gpu_s == 0)
        continue;
    search_hold(search);
    assert_int_equal(search_wait(search, 60).state, SEARCH_HELD);
    engine_set_duty(*state, 1);
    end_search(start_search(*state, 50), SEARCH_FINISHED);
    search_run(search, &(struct search_settings){0});
    assert_int_equal(end_search(search, SEARCH_FINISHED).done, 50);
    assert_int_equal(device.setups_lost, 1);
}

static void a_sleep_within_a_turn_is_no_gpu_time(void **state)
{
    device.sleep_at = 7;
    struct times times = end_search(start_search(*state, 200), SEARCH_FINISHED).times;
    assert_float_equal(times.gpu_s, 0.008 * STEPS + 0.2, 2 * BATCHES_TURN_S);
}

static void a_duty_limit_leaves_the_device_idle(void **state)
{
    engine_set_duty(*state, 0.5);
    struct times times = end_search(start_search(*state, 200), SEARCH_FINISHED).times;
    assert_true(times.elapsed_s > 2 * times.gpu_s - 4 * BATCHES_TURN_S);
    assert_true(times.wait_s < 1e-6);
}

static void an_empty_bank_is_searched_at_once(void **state)
{
    assert_true(end_search(start_search(*state, 0), SEARCH_FINISHED).times.gpu_s == 0);
}

#define ENGINE_TEST(name) cmocka_unit_test_setup_teardown(name, open_engine, close_engine)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(sharers_get_their_own_time_and_the_queue_never_runs_dry),
        ENGINE_TEST(redone_work_counts_as_gpu_time),
        ENGINE_TEST(an_overflow_that_never_clears_fails_only_its_search),
        ENGINE_TEST(a_failed_device_fails_every_search),
        ENGINE_TEST(time_that_another_process_took_is_waiting),
        ENGINE_TEST(a_held_search_stands_still_and_goes_on),
        ENGINE_TEST(a_search_held_in_its_set_up_blocks_no_other),
        ENGINE_TEST(a_sleep_within_a_turn_is_no_gpu_time),
        ENGINE_TEST(a_duty_limit_leaves_the_device_idle),
        ENGINE_TEST(an_empty_bank_is_searched_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

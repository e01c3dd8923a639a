#include "workunits/astronomy/plot.h"

#include <math.h>

#include "common/log.h"

#define WIDTH 1140
#define HEIGHT 390
#define PANEL_WIDTH 300.0
#define PANEL_HEIGHT 240.0
#define PANEL_PITCH 376
#define PANEL_LEFT 70
#define PANEL_TOP 96
#define INK "#1f4e79"
#define TURNS 2

struct axis {
    double low, high;
    const char *label;
};

struct panel {
    GString *svg;
    struct axis x, y;
};

char *plot_escape(const char *text)
{
    g_autofree char *printable = log_printable(text);
    return g_markup_escape_text(printable, -1);
}

static double across(const struct panel *panel, double value)
{
    return PANEL_WIDTH * (value - panel->x.low) / (panel->x.high - panel->x.low);
}

static double down(const struct panel *panel, double value)
{
    return PANEL_HEIGHT * (panel->y.high - value) / (panel->y.high - panel->y.low);
}

static struct axis with_margin(double low, double high, const char *label)
{
    double margin = high > low ? 0.06 * (high - low) : 1;
    return (struct axis){low - margin, high + margin, label};
}

static void draw_ticks(const struct panel *panel, bool upright)
{
    const struct axis *axis = upright ? &panel->y : &panel->x;
    double rough = (axis->high - axis->low) / 6, decade = pow(10, floor(log10(rough)));
    double step = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : rough > decade ? 2 : 1);
    for (int i = 0; i < 8; i++) {
        double value = (ceil(axis->low / step) + i) * step;
        if (!(value <= axis->high))
            break;
        if (upright)
            g_string_append_printf(
                panel->svg,
                "<path d='M0 %.1fh-4' stroke='#555'/><text x='-7' y='%.1f' text-anchor='end'>%g</text>\n",
                down(panel, value), down(panel, value) + 4, value);
        else
            g_string_append_printf(
                panel->svg, "<path d='M%.1f %gv4' stroke='#555'/><text x='%.1f' y='%g'>%g</text>\n",
                across(panel, value), PANEL_HEIGHT, across(panel, value), PANEL_HEIGHT + 18, value);
    }
}

static void open_panel(GString *svg, int place, const char *title)
{
    g_string_append_printf(svg,
                           "<g transform='translate(%d %d)' text-anchor='middle'>\n<text x='%g' y='-10' "
                           "font-weight='bold'>%s</text>\n",
                           PANEL_LEFT + place * PANEL_PITCH, PANEL_TOP, PANEL_WIDTH / 2, title);
}

static void close_panel(GString *svg, const char *note)
{
    if (note)
        g_string_append_printf(svg, "<text x='%g' y='%g' fill='#666'>%s</text>\n", PANEL_WIDTH / 2,
                               PANEL_HEIGHT / 2, note);
    g_string_append_printf(svg, "<rect width='%g' height='%g' fill='none' stroke='#555'/></g>\n", PANEL_WIDTH,
                           PANEL_HEIGHT);
}

static void draw_axes(const struct panel *panel)
{
    draw_ticks(panel, false);
    draw_ticks(panel, true);
    g_string_append_printf(
        panel->svg,
        "<text x='%g' y='%g'>%s</text><text transform='translate(-52 %g) rotate(-90)'>%s</text>\n",
        PANEL_WIDTH / 2, PANEL_HEIGHT + 38, panel->x.label, PANEL_HEIGHT / 2, panel->y.label);
}

static void widen_range(const double *values, unsigned count, double *low, double *high)
{
    for (unsigned i = 0; i < count; i++) {
        *low = fmin(*low, values[i]);
        *high = fmax(*high, values[i]);
    }
}

static void draw_profile(GString *svg, const struct fold *fold)
{
    double low = 0, high = 0;
    widen_range(fold->profile, fold->bins, &low, &high);
    struct panel panel = {svg, {0, TURNS, "Phase (turns)"}, with_margin(low, high, "Intensity (σ)")};
    g_string_append(svg,
                    "<polyline class='profile' fill='none' stroke='" INK "' stroke-width='1.5' points='");
    for (unsigned i = 0; i < TURNS * fold->bins; i++)
        g_string_append_printf(svg, "%.1f,%.1f ", across(&panel, (i + 0.5) / fold->bins),
                               down(&panel, fold->profile[i % fold->bins]));
    g_string_append(svg, "'/>\n");
    draw_axes(&panel);
}

/* One turn is drawn, in units of a cell, and shown twice. */
static void draw_slices(GString *svg, const struct fold *fold, double duration, unsigned rank)
{
    double low = 0, high = DBL_MIN;
    for (unsigned slice = 0; slice < FOLD_SLICES; slice++)
        widen_range(fold->slices[slice], fold->bins, &low, &high);
    low /= 2;
    g_string_append_printf(svg, "<g id='turn%u' shape-rendering='crispEdges' transform='scale(%g %g)'>\n",
                           rank, PANEL_WIDTH / TURNS / fold->bins, PANEL_HEIGHT / FOLD_SLICES);
    for (unsigned slice = 0; slice < FOLD_SLICES; slice++) {
        for (unsigned bin = 0; bin < fold->bins; bin++) {
            unsigned grey =
                (unsigned)(255 * fmax(fmin((high - fold->slices[slice][bin]) / (high - low), 1), 0));
            g_string_append_printf(svg, "<path d='M%u %uh1v1h-1' fill='#%06x'/>", bin,
                                   FOLD_SLICES - 1 - slice, grey * 0x010101);
        }
        g_string_append_c(svg, '\n');
    }
    g_string_append_printf(svg, "</g><use xlink:href='#turn%u' x='%g'/>\n", rank, PANEL_WIDTH / TURNS);
    draw_axes(&(struct panel){svg, {0, TURNS, "Phase (turns)"}, {0, duration, "Time (s)"}});
}

/* A trial without the signal is a hollow dot at zero. Returns false if no trial has a DM. */
static bool draw_dispersion(GString *svg, const struct signal *signal, const GPtrArray *trials)
{
    double low = INFINITY, high = -INFINITY, most = 0;
    for (unsigned i = 0; i < trials->len; i++) {
        widen_range(&((const struct trial *)trials->pdata[i])->dispersion_measure, 1, &low, &high);
        most = fmax(most, signal->significances[i]);
    }
    if (low > high)
        return false;
    struct panel panel = {svg, with_margin(low, high, "DM (pc/cm³)"), with_margin(0, most, "Significance")};
    for (unsigned i = 0; i < trials->len; i++) {
        const struct trial *trial = trials->pdata[i];
        if (!isnan(trial->dispersion_measure))
            g_string_append_printf(svg, "<circle cx='%.1f' cy='%.1f' r='%d' fill='%s' stroke='" INK "'/>\n",
                                   across(&panel, trial->dispersion_measure),
                                   down(&panel, signal->significances[i]),
                                   trial == signal->trial ? 5
                                   : trials->len > 100    ? 1
                                                          : 3,
                                   trial == signal->trial         ? "#e8871e"
                                   : signal->significances[i] > 0 ? INK
                                                                  : "#fff");
    }
    draw_axes(&panel);
    return true;
}

static void draw_heading(GString *svg, unsigned rank, const struct signal *signal, double frequency)
{
    const struct result_line *line = &signal->line;
    g_string_append_printf(svg, "<text x='18' y='28' font-size='17' font-weight='bold'>%u. %.6f Hz (%.6f ms)",
                           rank, frequency, 1e3 / frequency);
    if (!isnan(signal->trial->dispersion_measure))
        g_string_append_printf(svg, " at DM %g", signal->trial->dispersion_measure);
    g_string_append_printf(svg, "</text>\n<text x='18' y='50'>Significance %.1f with %u harmonic%s; ",
                           line->significance, line->harmonics, line->harmonics == 1 ? "" : "s");
    if (line->orbit.radius == 0)
        g_string_append(svg, "isolated");
    else
        g_string_append_printf(svg, "orbit of %.6g s, %.5g light-seconds, phase %.3f", line->orbit.period,
                               line->orbit.radius, line->orbit.phase);
    g_autofree char *name = g_path_get_basename(signal->trial->path), *escaped = plot_escape(name);
    g_string_append_printf(svg, "; %s</text>\n", escaped);
}

char *plot_signal(unsigned rank, const struct signal *signal, const struct fold *fold,
                  const GPtrArray *trials)
{
    GString *svg = g_string_new(NULL);
    g_string_append_printf(
        svg,
        "<svg xmlns='http://www.w3.org/2000/svg' xmlns:xlink='http://www.w3.org/1999/xlink' width='%d' "
        "height='%d' viewBox='0 0 %d %d' font-family='sans-serif' font-size='12' fill='#222'>\n"
        "<title>Candidate %u</title><rect width='100%%' height='100%%' fill='#fff'/>\n",
        WIDTH, HEIGHT, WIDTH, HEIGHT, rank);
    draw_heading(svg, rank, signal, fold ? fold->frequency : signal->line.frequency);
    const char *absent = fold ? NULL : "No series to fold; see --series";
    open_panel(svg, 0, "Folded profile");
    if (fold)
        draw_profile(svg, fold);
    close_panel(svg, absent);
    open_panel(svg, 1, "Phase against time");
    if (fold)
        draw_slices(svg, fold, signal->trial->duration, rank);
    close_panel(svg, absent);
    open_panel(svg, 2, "Significance against DM");
    close_panel(svg, draw_dispersion(svg, signal, trials) ? NULL : "No trial has a DM");
    return g_string_free(g_string_append(svg, "</svg>\n"), FALSE);
}

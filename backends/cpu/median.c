#include "backends/cpu/median.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>

/* The window is two heaps with their least key on top: its upper half, and its lower half negated. */
struct node {
    float key;
    uint32_t slot; /* the value's index, modulo the box */
};

struct heap {
    uint32_t first, size; /* among the window's nodes */
};

struct window {
    struct node *nodes;
    uint32_t *places; /* of each slot among the nodes */
    struct heap lower, upper;
};

static void put(struct window *window, uint32_t place, struct node node)
{
    window->nodes[place] = node;
    window->places[node.slot] = place;
}

/* Replaces the heap's node at `index`, and restores the order. */
static void settle(struct window *window, struct heap heap, uint32_t index, struct node node)
{
    const struct node *nodes = window->nodes + heap.first;
    for (; index > 0 && node.key < nodes[(index - 1) / 2].key; index = (index - 1) / 2)
        put(window, heap.first + index, nodes[(index - 1) / 2]);
    for (uint32_t child; (child = 2 * index + 1) < heap.size; index = child) {
        child += child + 1 < heap.size && nodes[child + 1].key < nodes[child].key;
        if (node.key <= nodes[child].key)
            break;
        put(window, heap.first + index, nodes[child]);
    }
    put(window, heap.first + index, node);
}

static struct node negated(struct node node)
{
    return (struct node){-node.key, node.slot};
}

static void replace(struct window *window, struct node node)
{
    uint32_t place = window->places[node.slot];
    if (place < window->upper.first)
        settle(window, window->lower, place, negated(node));
    else
        settle(window, window->upper, place - window->upper.first, node);
    if (window->upper.size == 0)
        return;
    struct node below = negated(window->nodes[0]), above = window->nodes[window->upper.first];
    if (below.key > above.key) {
        settle(window, window->lower, 0, negated(above));
        settle(window, window->upper, 0, below);
    }
}

static int by_key(const void *a, const void *b)
{
    float left = ((const struct node *)a)->key, right = ((const struct node *)b)->key;
    return (left > right) - (left < right);
}

/* A sorted array is a heap. */
static void fill(struct window *window, const float *values, uint32_t box)
{
    g_autofree struct node *sorted = g_new(struct node, box);
    for (uint32_t i = 0; i < box; i++)
        sorted[i] = (struct node){values[i], i};
    qsort(sorted, box, sizeof *sorted, by_key);
    for (uint32_t i = 0; i < box; i++)
        put(window, i, i < window->lower.size ? negated(sorted[window->lower.size - 1 - i]) : sorted[i]);
}

void median_run(const float *values, uint32_t box, uint32_t count, float *medians)
{
    g_autofree struct node *nodes = g_new0(struct node, box);
    g_autofree uint32_t *places = g_new0(uint32_t, box);
    uint32_t half = (box + 1) / 2;
    struct window window = {nodes, places, {0, half}, {half, box - half}};
    fill(&window, values, box);
    for (uint32_t j = 0, slot = 0; j < count; j++) {
        if (j > 0) {
            replace(&window, (struct node){values[j + box - 1], slot});
            slot = slot + 1 < box ? slot + 1 : 0;
        }
        medians[j] = box % 2 ? -nodes[0].key : (nodes[half].key - nodes[0].key) / 2;
    }
}

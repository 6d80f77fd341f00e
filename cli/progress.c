#include "progress.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"

enum {
    LINE_SIZE = 512,
    SHORTEST_BAR = 8,
    LONGEST_BAR = 30
};

static const double FIRST_DRAW_SECONDS = 0.5, REDRAW_SECONDS = 0.1, PLAIN_LINE_SECONDS = 10;

static bool disabled;
static atomic_bool line_is_drawn;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* 0 unless standard error is a terminal that can redraw a line. */
static int terminal_width(void) {
    const char *kind = getenv("TERM");
    struct winsize size;
    if ((kind && strcmp(kind, "dumb") == 0) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : 80;
}

void progress_disable(void) {
    disabled = true;
}

progress progress_start(void) {
    double time = now();
    return (progress){time, time + (terminal_width() ? FIRST_DRAW_SECONDS : PLAIN_LINE_SECONDS), 0};
}

double progress_seconds(const progress *meter) {
    return now() - meter->started;
}

bool progress_is_due(const progress *meter) {
    return !disabled && now() >= meter->next_due;
}

duration_text format_duration(double seconds) {
    int whole = (int)lround(fmin(seconds, 1e9));
    duration_text duration;
    if (whole >= 3600)
        snprintf(duration.text, sizeof duration.text, "%d:%02d:%02d", whole / 3600, whole / 60 % 60,
                 whole % 60);
    else
        snprintf(duration.text, sizeof duration.text, "%d:%02d", whole / 60, whole % 60);
    return duration;
}

/* Writes " [====>   ]" in at most `room` columns, or nothing if that is too few. */
static void draw_bar(char bar[static LONGEST_BAR + 4], int room, double fraction) {
    int cells = room - 3 > LONGEST_BAR ? LONGEST_BAR : room - 3;
    if (cells < SHORTEST_BAR)
        return;
    int filled = (int)(fmin(fraction, 1) * cells);
    snprintf(bar, LONGEST_BAR + 4, " [%*s]", cells, "");
    memset(bar + 2, '=', (size_t)filled);
    if (filled < cells)
        bar[2 + filled] = '>';
}

void progress_show(progress *meter, const char *title, double fraction, const char *detail) {
    char left[64] = "";
    if (fraction > meter->head_start)
        snprintf(
            left, sizeof left, ", %s left",
            format_duration(progress_seconds(meter) * fmax(1 - fraction, 0) / (fraction - meter->head_start))
                .text);

    int width = terminal_width();
    meter->next_due = now() + (width ? REDRAW_SECONDS : PLAIN_LINE_SECONDS);
    if (!width) {
        fprintf(stderr, "%s %s%s\n", title, detail, left);
        return;
    }

    /* A line that wraps can no longer be erased, so leave room even for an echoed ^C. */
    char bar[LONGEST_BAR + 4] = "", line[LINE_SIZE];
    int room = width > 3 ? width - 3 : 0;
    if (fraction >= 0)
        draw_bar(bar, room - (int)(strlen(title) + 1 + strlen(detail) + strlen(left)), fraction);
    snprintf(line, sizeof line, "%s%s %s%s", title, bar, detail, left);
    line_is_drawn = true;
    fprintf(stderr, "\r%.*s" ERASE_TO_END, room, line);
}

void progress_clear(void) {
    static const char erase[] = "\r" ERASE_TO_END;
    if (atomic_exchange(&line_is_drawn, false))
        (void)!write(STDERR_FILENO, erase, sizeof erase - 1);
}

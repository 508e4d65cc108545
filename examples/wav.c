/* Streams a WAV file through an exported model that takes one sample and gives one.

       cellc build examples/pedal.cell --weights pedal.npz --name amp -o amp
       cc -O2 -march=native -Iamp examples/wav.c amp/amp.c -o wav -lm
       ./wav guitar.wav driven.wav

   It reads PCM of 16, 24 or 32 bits and 32-bit floats, and writes floats. Each channel has a state
   of its own. */

#include "amp.h"

#include <stdio.h>
#include <string.h>

#if AMP_INPUT_SIZE != 1 || AMP_OUTPUT_SIZE != 1
#error "this program needs a model with one sample in and one out"
#endif

enum { MOST_CHANNELS = 8, BLOCK = 256, PCM = 1, FLOAT = 3, EXTENSIBLE = 0xFFFE };

typedef struct {
    uint32_t encoding, channels, rate, sample_bytes, frames;
} format;

static uint32_t get(const unsigned char *p, uint32_t bytes) {
    uint32_t value = 0;
    while (bytes--) value = value << 8 | p[bytes];
    return value;
}

static void put(FILE *file, uint32_t value, int bytes) {
    for (; bytes--; value >>= 8) putc((int)(value & 0xFF), file);
}

/* Leaves the file at its first sample. Returns whether this program can read them. */
static int read_header(FILE *file, format *f) {
    unsigned char chunk[12], body[26];
    if (!fread(chunk, 12, 1, file) || memcmp(chunk, "RIFF", 4) || memcmp(chunk + 8, "WAVE", 4)) return 0;
    while (fread(chunk, 8, 1, file)) {
        uint32_t size = get(chunk + 4, 4), taken = 0;
        if (!memcmp(chunk, "data", 4)) {
            const int is_pcm = f->encoding == PCM && f->sample_bytes >= 2 && f->sample_bytes <= 4;
            if (!is_pcm && !(f->encoding == FLOAT && f->sample_bytes == 4)) return 0;
            if (f->channels < 1 || f->channels > MOST_CHANNELS) return 0;
            f->frames = size / (f->channels * f->sample_bytes);
            return 1;
        }
        if (!memcmp(chunk, "fmt ", 4) && size >= 16) {
            taken = size < sizeof body ? 16 : sizeof body;
            if (!fread(body, taken, 1, file)) return 0;
            f->encoding = get(body + (get(body, 2) == EXTENSIBLE && taken > 16 ? 24 : 0), 2);
            f->channels = get(body + 2, 2);
            f->rate = get(body + 4, 4);
            f->sample_bytes = get(body + 14, 2) / 8;
        }
        if (fseek(file, (long)(size - taken + size % 2), SEEK_CUR)) return 0;
    }
    return 0;
}

static void write_header(FILE *file, const format *f, uint32_t frames) {
    const uint32_t frame_bytes = 4 * f->channels;
    fputs("RIFF", file), put(file, 36 + frames * frame_bytes, 4);
    fputs("WAVEfmt ", file), put(file, 16, 4), put(file, FLOAT, 2), put(file, f->channels, 2);
    put(file, f->rate, 4), put(file, f->rate * frame_bytes, 4), put(file, frame_bytes, 2), put(file, 32, 2);
    fputs("data", file), put(file, frames * frame_bytes, 4);
}

static float decode(const unsigned char *p, const format *f) {
    const uint32_t bits = get(p, f->sample_bytes) << (32 - 8 * f->sample_bytes);
    float value;
    memcpy(&value, &bits, 4);
    return f->encoding == FLOAT ? value : (float)(int32_t)bits / 2147483648.0f;
}

/* Returns the number of frames that it wrote. */
static uint32_t process(FILE *in, FILE *out, const format *f) {
    static amp_state states[MOST_CHANNELS];
    static unsigned char bytes[BLOCK * MOST_CHANNELS * 4];
    static float samples[MOST_CHANNELS][BLOCK];
    const size_t frame_bytes = f->channels * f->sample_bytes;
    uint32_t done = 0;
    size_t frames;
    for (size_t c = 0; c < f->channels; c++) amp_reset(&states[c]);
    while ((frames = fread(bytes, frame_bytes, f->frames - done < BLOCK ? f->frames - done : BLOCK, in))) {
        for (size_t c = 0; c < f->channels; c++) {
            for (size_t t = 0; t < frames; t++)
                samples[c][t] = decode(bytes + t * frame_bytes + c * f->sample_bytes, f);
            amp_run(&states[c], samples[c], samples[c], frames);
        }
        for (size_t t = 0; t < frames; t++)
            for (size_t c = 0; c < f->channels; c++) {
                uint32_t bits;
                memcpy(&bits, &samples[c][t], 4);
                put(out, bits, 4);
            }
        done += (uint32_t)frames;
    }
    return done;
}

static int fail(const char *path, const char *why) {
    fprintf(stderr, "%s: %s\n", path, why);
    return 1;
}

int main(int count, char **arguments) {
    format f = {0, 0, 0, 0, 0};
    FILE *in, *out;
    uint32_t frames;
    if (count != 3 || !strcmp(arguments[1], arguments[2])) return fail("usage", "wav INPUT.wav OUTPUT.wav");
    if (!(in = fopen(arguments[1], "rb"))) return fail(arguments[1], "cannot open it");
    if (!read_header(in, &f)) return fail(arguments[1], "not a WAV file that this program reads");
    if (!(out = fopen(arguments[2], "wb"))) return fail(arguments[2], "cannot create it");
    write_header(out, &f, f.frames);
    frames = process(in, out, &f);
    /* A recording that was cut off has fewer frames than its header says. */
    if (frames != f.frames && !fseek(out, 0, SEEK_SET)) write_header(out, &f, frames);
    fclose(in);
    return ferror(out) | fclose(out) ? fail(arguments[2], "cannot write it") : 0;
}

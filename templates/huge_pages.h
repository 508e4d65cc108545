/* Large blocks come fresh from the system, whose small pages cost ten times as much to fault in as
   to fill. As NumPy does for its arrays, this asks Linux for huge ones. */

#ifdef __linux__
int madvise(void *start, size_t bytes, int advice); /* C99 hides its declaration */
#endif

static void prefer_huge_pages(const void *block, size_t bytes) {
#ifdef __linux__
    enum { HUGE_PAGE = 2 << 20, ADVICE_HUGEPAGE = 14 };
    const uintptr_t start = ((uintptr_t)block + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    const uintptr_t stop = ((uintptr_t)block + bytes) / HUGE_PAGE * HUGE_PAGE;
    if (start < stop) madvise((void *)start, stop - start, ADVICE_HUGEPAGE);
#endif
    (void)block, (void)bytes;
}

# A set of integers as a bitmap in which each word also counts the members before it, so that a rank costs one load.

from libc.stdint cimport int32_t, uint32_t


cdef extern from * nogil:
    int count_set_bits "__builtin_popcount" (uint32_t bits)


cdef enum:
    RANK_WORD_BITS = 32


cdef struct RankWord:
    uint32_t bits
    int32_t rank  # of the word's first member


cdef inline void add_member(RankWord* words, uint32_t member) noexcept nogil:
    words[member // RANK_WORD_BITS].bits |= 1u << member % RANK_WORD_BITS


cdef inline void append_member(RankWord* words, uint32_t member, uint32_t previous, uint32_t* bits) noexcept nogil:
    """add_member for ascending members, with no load that waits for the last store. `bits` starts as 0."""
    bits[0] &= -<uint32_t>(member // RANK_WORD_BITS == previous // RANK_WORD_BITS)
    bits[0] |= 1u << member % RANK_WORD_BITS
    words[member // RANK_WORD_BITS].bits = bits[0]


cdef inline void fill_members(RankWord* words, Py_ssize_t count) noexcept nogil:
    """Add the integers below `count`, which must include every member."""
    cdef Py_ssize_t i
    for i in range(count // RANK_WORD_BITS):
        words[i].bits = ~0u
    if count % RANK_WORD_BITS:
        words[count // RANK_WORD_BITS].bits = (1u << count % RANK_WORD_BITS) - 1


cdef inline int32_t accumulate_ranks(RankWord* words, Py_ssize_t n_words) noexcept nogil:
    """Complete the words after the last add_member, and return the number of members."""
    cdef int32_t count = 0
    cdef Py_ssize_t i
    for i in range(n_words):
        words[i].rank = count
        count += count_set_bits(words[i].bits)
    return count


cdef inline int32_t get_rank(const RankWord* words, uint32_t member) noexcept nogil:
    """The number of members below `member`."""
    cdef RankWord word = words[member // RANK_WORD_BITS]
    return word.rank + count_set_bits(word.bits & (1u << member % RANK_WORD_BITS) - 1)


cdef inline int32_t get_member_mask(const RankWord* words, uint32_t value) noexcept nogil:
    """All bits if `value` is a member, and otherwise 0."""
    return -<int32_t>(words[value // RANK_WORD_BITS].bits >> value % RANK_WORD_BITS & 1)


cdef inline int32_t find_rank(const RankWord* words, uint32_t value, int32_t default_rank) noexcept nogil:
    """The rank of `value`, or `default_rank` if it is not a member. There is no branch to mispredict."""
    return default_rank ^ (get_rank(words, value) ^ default_rank) & get_member_mask(words, value)

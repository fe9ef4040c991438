package plugin

import "github.com/weir/weir/plugin/spi"

// Option describes one field of a step's struct of options. [spi.Option] lists the tags.
type Option = spi.Option

// Size is an option that counts bytes, and is written like 16MiB.
type Size = spi.Size

// Expression is an option that holds the text of an expression.
type Expression = spi.Expression

// Assignments is an option that gives fields their expressions, in order.
type Assignments = spi.Assignments

// Pairs is an option that pairs the names of fields, such as those by which two streams are joined.
type Pairs = spi.Pairs

// Pair is one element of [Pairs].
type Pair = spi.Pair

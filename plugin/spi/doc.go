// Package spi is the service provider interface: what receivers, transforms, sinks and formats implement in order to
// work on whole blocks of records. The built-in steps and formats are written against it. For a step of your own,
// package plugin is much simpler.
//
// A step is a pointer to a struct whose fields are its options (see [Option]), and which is a [Receiver], a [Transform]
// or a [Sink]. Its Plan method checks the options against the place where the step stands, has no side effects, and
// returns what the engine needs to run it. [Register] makes the step known by name.
//
// Package framing has the tools with which a receiver cuts its bytes into chunks.
package spi

// Package adapt turns the handlers that people already have into a
// [worker.Handler]: a function of a Go value ([JSON]), a web application ([HTTP],
// [Post]) or a program in any language ([Command]). [SNS], [EventBridge] and [S3]
// open the envelopes that those services put around a message. Package fromlambda
// runs Lambda functions, and package s3payload fetches bodies that are stored in S3.
//
// Adapters compose:
//
//	handler := adapt.SNS(adapt.JSON(ship))
//
// No adapter drops a message that it cannot pass on faithfully. It returns an
// error that names the cause, so the message is retried and in the end dead-lettered.
// Such an error names a field or a place, and none of the body's values.
package adapt

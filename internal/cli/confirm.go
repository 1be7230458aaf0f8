package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vmferry/vmferry/internal/view/text"
)

var errDeclined = errors.New("not confirmed, so nothing was changed")

// confirm asks a question on a terminal. Elsewhere there is nobody to ask.
func (a *app) confirm(ctx context.Context, question string) error {
	if !isTerminal(a.in) {
		return nil
	}
	_, _ = fmt.Fprint(a.err, text.Terminal(question)+" [y/N] ")
	answer, err := a.readAnswer(ctx)
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errDeclined
	}
	return err
}

// readAnswer reads a line of standard input, unless Ctrl-C comes first.
func (a *app) readAnswer(ctx context.Context) (string, error) {
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.in).ReadString('\n') // an input that fails has given no answer
		answers <- strings.TrimRight(answer, "\r\n")
	}()
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		return "", errDeclined
	}
}

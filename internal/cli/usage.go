package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"nativehook/internal/text/words"
)

// mostTypos is how many edits away a word may be from the one that is suggested for it.
const mostTypos = 2

func unknownCommand(parent *cobra.Command, name string) error {
	parent.SuggestionsMinimumDistance = mostTypos
	return usagef("unknown command %q%s see %s --help", name, didYouMean(parent.SuggestionsFor(name)), parent.CommandPath())
}

// didYouMean continues a message, up to the point where its next part begins.
func didYouMean(suggestions []string) string {
	if len(suggestions) == 0 {
		return ";"
	}
	return "; did you mean " + strings.Join(suggestions, " or ") + "? Otherwise"
}

// withVerbs makes parent a command that only holds others.
func withVerbs(parent *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	parent.AddCommand(verbs...)
	parent.FParseErrWhitelist.UnknownFlags = true // they may belong to the verb that was meant
	parent.RunE = func(_ *cobra.Command, operands []string) error {
		if len(operands) > 0 {
			return unknownCommand(parent, operands[0])
		}
		var names []string
		for _, verb := range verbs {
			names = append(names, verb.Name())
		}
		return fmt.Errorf("say one of %s; see %s --help", strings.Join(names, ", "), parent.CommandPath())
	}
	return parent
}

// operandsBetween refuses any other number of operands. A most of -1 sets no limit.
func operandsBetween(fewest, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, operands []string) error {
		if len(operands) >= fewest && (most < 0 || len(operands) <= most) {
			return nil
		}
		return fmt.Errorf("expected %s %s, but got %s", command.Parent().CommandPath(), command.Use, words.Plain(int64(len(operands)), "operand"))
	}
}

func explainOptionError(command *cobra.Command, err error) error {
	seeHelp := fmt.Sprintf("see %s --help", command.CommandPath())
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) {
		return fmt.Errorf("%w; %s", err, seeHelp)
	}
	name, dashes := unknown.GetSpecifiedName(), "--"
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		name, dashes = letters, "-"
	}
	path := strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" ")
	return fmt.Errorf("%s does not take the option %s%s%s %s", path, dashes, name, didYouMean(optionsLike(command.Flags(), name)), seeHelp)
}

// optionsLike returns the options whose names have a mistyped one in them, or else are nearest to it.
func optionsLike(flags *pflag.FlagSet, mistyped string) []string {
	const shortestPart = 3
	mistyped = strings.ToLower(mistyped)
	var nearest []string
	fewestEdits := min(mostTypos, len(mistyped)/2)
	flags.VisitAll(func(option *pflag.Flag) {
		edits := words.Distance(mistyped, option.Name)
		if len(mistyped) >= shortestPart && strings.Contains(option.Name, mistyped) || mistyped == option.Shorthand {
			edits = 0
		}
		if edits < fewestEdits {
			fewestEdits, nearest = edits, nil
		}
		if edits == fewestEdits {
			nearest = append(nearest, "--"+option.Name)
		}
	})
	return nearest
}

// withLongOptionsSpelledOut gives a long option its second dash if it has only one.
// Otherwise -overlap would be taken for -o with the file "verlap".
func withLongOptionsSpelledOut(command *cobra.Command, args []string) []string {
	command.InitDefaultHelpFlag()
	flags := command.Flags()
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if !strings.HasPrefix(args[i], "-") {
			continue
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		option := flags.Lookup(name)
		if option != nil {
			args[i] = "--" + strings.TrimLeft(args[i], "-")
		} else if len(name) == 1 {
			option = flags.ShorthandLookup(name)
		}
		if option != nil && option.NoOptDefVal == "" && !hasValue {
			i++ // its value may look like an option
		}
	}
	return args
}

// choiceFlag declares an option that takes one of a few words, in any letter case. What value holds is the default.
func choiceFlag[Word ~string](command *cobra.Command, value *Word, name, usage string, choices ...Word) {
	var names []string
	for _, choice := range choices {
		names = append(names, string(choice))
	}
	command.Flags().Func(name, usage+": "+strings.Join(names, ", "), func(text string) error {
		*value = Word(strings.ToLower(text))
		if !slices.Contains(choices, *value) {
			return fmt.Errorf("the choices are %s", strings.Join(names, ", "))
		}
		return nil
	})
	command.Flag(name).DefValue = string(*value)
	offer(command, name, names...)
}

// choicesKey finds an option's words among its annotations.
const choicesKey = "choices"

// offer has the shell complete an option's value with one of some words, after registerOffers.
func offer(command *cobra.Command, option string, choices ...string) {
	command.Flag(option).Annotations = map[string][]string{choicesKey: choices}
}

// registerOffers is only for the tree of all commands. Cobra keeps what it is given for good, and each live request declares options anew.
func registerOffers(command *cobra.Command) {
	command.Flags().VisitAll(func(option *pflag.Flag) {
		if choices := option.Annotations[choicesKey]; choices != nil {
			complete := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
			_ = command.RegisterFlagCompletionFunc(option.Name, complete) // fails only for an undeclared option
		}
	})
	for _, verb := range command.Commands() {
		registerOffers(verb)
	}
}

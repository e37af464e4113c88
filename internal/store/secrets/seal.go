package secrets

import (
	"bytes"
	"errors"
)

const format = 1

func header(key Key) []byte { return append([]byte{format}, key.fingerprint...) }

func seal(key Key, name, text string) []byte {
	return key.aead.Seal(header(key), nil, []byte(text), []byte(name))
}

func unseal(keys []Key, name string, stored []byte) (string, error) {
	if len(stored) <= fingerprintBytes || stored[0] != format {
		return "", errors.New("it is damaged, or a newer release of Drover stored it")
	}
	for _, key := range keys {
		if sealed, ok := bytes.CutPrefix(stored, header(key)); ok {
			text, err := key.aead.Open(nil, nil, sealed, []byte(name))
			return string(text), err
		}
	}
	return "", ErrNoKey
}
